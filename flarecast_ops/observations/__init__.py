"""Flare reports, X-ray flux and catalog coverage. docs/coverage.md specifies the coverage rules.

Live feeds, backfills and imports all pass through the same pure functions:

- `coverage` infers the intervals that a flare catalog claims, from its own contents.
- `withdrawals` decides whether a catalog may withdraw stored reports.
- `cross_checks` validates claims against other catalogs, the X-ray flux and region summaries.
- `flares` merges reports into flares, and `xray` computes daily backgrounds.
- `flux_validation` derives one valid flux series, in which `flare_detection` finds the events.

`storage` applies these rules to a new batch, `derivation` updates the derived tables, and
`repository` holds the SQL for both. `flux_storage` and `flux_repository` do the same for the flux.
"""
