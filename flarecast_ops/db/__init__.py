"""PostgreSQL infrastructure: connections, bulk I/O, the schema, migrations, backups, the cluster."""
