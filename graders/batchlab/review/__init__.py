"""`batchlab review`: a page on which one person settles the marks that are in doubt."""
