"""Runs programs on two hosts with four spines between them."""

from pathlib import Path

import mrclab

FABRIC = {"planes": 1, "leaves": 2, "spines": 4, "hosts_per_leaf": 1}
EXAMPLES = Path(__file__).parents[3] / "examples/programs"


class Lab:
    def __init__(self, directory, out):
        self.directory, self.out = directory, out

    def entry(self, name="p", **keys):
        commands = {key: keys.pop(key) for key in list(keys) if key[1:].isdigit()}
        return {"id": name, "programs": commands, "directory": str(self.directory)} | keys

    def run(self, *entries, **keys):
        self.results = mrclab.run({"fabric": FABRIC, "traffic": entries} | keys, out=self.out)
        return self.results

    def succeed(self, *entries, **keys):
        results = self.run(*entries, **keys)
        assert results["ok"], self.messages
        assert (self.out / "report.html").exists()
        return results

    def pair(self, command):
        return self.entry(h1=command, h0=f"{command} {{h1}}")

    @property
    def messages(self):
        return {f"{each['id']}.{each['host']}": each["message"] for each in self.results["programs"]}

    def output(self, name="p.h0", stream="out"):
        return (self.out / f"programs/{name}.{stream}").read_text()
