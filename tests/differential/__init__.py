"""The same gRPC scenarios against Apache's proxy and against GantryMQ."""
