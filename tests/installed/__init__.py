"""docs/deployment.md, followed on machines of our own making. test_package.py runs it."""
