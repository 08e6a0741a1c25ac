"""`reach up`: every process of the product, supervised on one machine."""
