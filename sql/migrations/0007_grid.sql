-- A larger grid, the model's own flare history in region_history, and void issues.

ALTER TABLE region_history
    ADD COLUMN activity_3h double precision,
    ADD COLUMN activity_12h double precision,
    ADD COLUMN activity_48h double precision,
    ADD COLUMN activity_120h double precision,
    ADD COLUMN c_rate_12h double precision,
    ADD COLUMN c_rate_48h double precision,
    ADD COLUMN m_rate_48h double precision,
    ADD COLUMN strong_activity double precision,
    ADD COLUMN typical_size double precision,
    ADD COLUMN peak_last_24h double precision,
    ADD COLUMN peak_last_48h double precision,
    ADD COLUMN peak_last_72h double precision,
    ADD COLUMN flares_age_hours double precision;

-- Rows come in order of time, and NOAA numbers regions in order, so these are cheap to keep.
DROP INDEX region_history_time;
ALTER TABLE region_history DROP CONSTRAINT region_history_pkey, ADD PRIMARY KEY (as_of, noaa_ar);
CREATE INDEX region_history_region ON region_history USING brin (noaa_ar)
    WITH (pages_per_range = 16, autosummarize = on);

-- Those features are computed in Python, so the next writer rebuilds the table.
CREATE TABLE history_rebuild (migration text PRIMARY KEY);
INSERT INTO history_rebuild SELECT '0007_grid' WHERE EXISTS (SELECT FROM region_history);

ALTER TABLE track
    DROP CONSTRAINT track_mode_check,
    ADD CHECK (mode IN ('live', 'replay', 'void')),
    DROP CONSTRAINT track_schedule_check,
    ADD CHECK (schedule IN ('daily', 'hourly', 'outlook')),
    DROP CONSTRAINT track_threshold_check,
    ADD CHECK (threshold ~ '^[CMX][0-9]*$');

-- A live issue that was made while the clock was fast becomes void. It stays in the ledger, as
-- permanent as before, and leaves its moment free for the true issue.
ALTER TABLE issue
    DROP CONSTRAINT issue_mode_check,
    ADD CHECK (mode IN ('live', 'replay', 'void')),
    DROP CONSTRAINT issue_moment_schedule_mode_key;
CREATE UNIQUE INDEX issue_moment ON issue (moment, schedule, mode) WHERE mode <> 'void';

CREATE OR REPLACE FUNCTION is_live(issue_id integer) RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM issue WHERE id = issue_id AND mode <> 'replay');
CREATE FUNCTION is_void(issue_id integer) RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM issue WHERE id = issue_id AND mode = 'void');

DROP TRIGGER permanent ON issue;
CREATE TRIGGER permanent BEFORE DELETE OR UPDATE OF id, schedule, moment, issued_at, model_id, notices
    ON issue FOR EACH ROW WHEN (OLD.mode <> 'replay') EXECUTE FUNCTION refuse_change();
CREATE TRIGGER permanent_mode BEFORE UPDATE OF mode
    ON issue FOR EACH ROW WHEN (OLD.mode <> 'replay' AND NEW.mode <> 'void')
    EXECUTE FUNCTION refuse_change();

DROP TRIGGER permanent ON forecast;
CREATE TRIGGER permanent
    BEFORE DELETE OR UPDATE OF valid_from, issued_at, probability, noaa_ar, issue_id, warning, permanent
    ON forecast FOR EACH ROW WHEN (OLD.permanent) EXECUTE FUNCTION refuse_change();
CREATE TRIGGER permanent_track BEFORE UPDATE OF track_id
    ON forecast FOR EACH ROW WHEN (OLD.permanent AND NOT is_void(OLD.issue_id))
    EXECUTE FUNCTION refuse_change();
