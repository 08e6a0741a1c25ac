"""The pages: admin, live board and tenant portal."""
