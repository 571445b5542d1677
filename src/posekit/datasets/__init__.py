"""One reader per label format, each giving a Dataset."""
