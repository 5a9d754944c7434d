"""`mrclab schema`."""

from mrclab.cli.root import app, exit_status


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenarios, for editors and validators."""
    with exit_status():
        from mrclab.scenario.json_schema import schema_text

        print(schema_text(), end="", flush=True)
