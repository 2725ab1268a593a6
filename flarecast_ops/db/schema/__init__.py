"""The schema as SQLModel classes. A test checks that sql/migrations builds the same schema."""
