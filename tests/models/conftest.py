import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.training import load_training_cases, select_labeled_cases, train_model
from flarecast_ops.settings import Settings


@pytest.fixture(scope="session")
def history(server, _replayed_template):
    """The labeled cases of the simulated Sun. Tests must not mutate them."""
    end = to_utc("2022-07-01")
    with (
        Database(Settings(database_url=server.get_url("replayed"))) as database,
        database.read_transaction() as session,
    ):
        return select_labeled_cases(load_training_cases(session, end), end)


@pytest.fixture(scope="session")
def model(history):
    """A model trained on all of `history`."""
    return train_model(history, to_utc("2022-07-05"), TrainingConfig()).model
