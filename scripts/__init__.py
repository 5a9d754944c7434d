"""Tools for developers: the environment, the diagrams and the generated reference."""
