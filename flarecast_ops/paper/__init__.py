"""A reproduction of Vysakh & Mayank 2023 (doi 10.1007/s11207-023-02223-5) on the database."""
