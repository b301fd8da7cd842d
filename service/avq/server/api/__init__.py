"""The methods of avq.v1, written once for gRPC and for the web."""
