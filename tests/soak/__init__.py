"""A long, light load that shows whether the servers leak. tests/soak.sh runs it."""
