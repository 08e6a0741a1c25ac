"""The pages on which a tenant's members look after their own tenant."""
