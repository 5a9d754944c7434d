from mrclab.scenario.json_schema import schema_text
from scripts.reference import DOCS, PAGES

for path, page in PAGES.items():
    path.write_text(page(), encoding="utf-8")
(DOCS / "scenario.schema.json").write_text(schema_text(), encoding="utf-8")
