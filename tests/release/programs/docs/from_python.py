import mrclab

for planes in (1, 2, 4):
    results = mrclab.run("examples/incast.yaml", overrides={"fabric.planes": planes}, seed=2)
    print(planes, results["ok"], max(flow["finish_us"] for flow in results["flows"]))
