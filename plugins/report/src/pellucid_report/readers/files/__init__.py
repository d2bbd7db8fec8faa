"""From a CSV file or a workbook to cells under a header."""
