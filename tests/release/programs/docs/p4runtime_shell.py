for entry in table_entry["ingress.routing.routes"].read():
    print(entry)

cell = counter_entry["ingress.filter.received"]
cell.index = 0
print(next(cell.read()))

route = table_entry["ingress.routing.routes"](action="no_route")
route.match["destination"] = "fcbb:bb00:401::/48"  # the uSID of p0.spine1
route.modify()
