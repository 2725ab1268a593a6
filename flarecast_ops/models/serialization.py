"""The base class of everything that is stored in a model's JSON body."""

from pydantic import BaseModel, ConfigDict


class SerializedModel(BaseModel):
    """A Pydantic model whose field aliases are the stored JSON keys.

    The keys feed the model's digest, so a renamed field must keep its key as an alias.
    """

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)
