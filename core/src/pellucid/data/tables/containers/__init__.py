"""How arrays, sparse matrices and frames each hold a table and build its batches."""
