ALTER TABLE flare_report
    DROP CONSTRAINT flare_report_catalogue_check,
    ADD CHECK (catalogue IN ('swpc', 'list', 'ncei', 'goes', 'hek', 'ssw', 'detector'));
