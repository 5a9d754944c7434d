"""The register interface. It serves one write and one read at a time. Byte strobes are not looked at."""
