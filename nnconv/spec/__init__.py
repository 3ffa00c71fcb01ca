"""NNAPI as data: enums, C signatures, and a row for each operation."""
