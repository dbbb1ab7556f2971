"""Inference, metrics, readiness and `roost top` on the members of a real cluster."""

import collections
import json
import ssl
import subprocess
import urllib.error
import urllib.request

import numpy as np

import roost

from .launched import until


def fetch(cluster, address, path, body=None):
    token = (cluster.folder / "token").read_text().strip()
    trust = ssl.create_default_context(cafile=cluster.folder / "join/ca.pem")
    direct = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
    request = urllib.request.Request(
        f"https://{address}{path}", body, headers={"Authorization": f"Bearer {token}"}
    )
    try:
        with urllib.request.build_opener(*direct).open(request, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, ""


def test_the_members_metrics_add_up_and_readiness_follows_etcd(launch):
    with launch(2, "--http-port", 0) as cluster:
        first, second = (node["http_address"] for node in cluster.status()["nodes"])
        db = cluster.connect("n1")
        db.put("w", np.zeros(1000, np.float32))
        graph = roost.Graph()
        graph.output("y", graph.input("x", "float32") * 2)
        db.put_graph("m", graph, replicas=1, device="n1")
        request = b'{"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [4]}]}'
        for address in first, second:
            _, response = fetch(cluster, address, "/v2/models/m/infer", request)
            assert json.loads(response)["outputs"][0]["data"] == [8]
            _, index = fetch(cluster, address, "/v2/repository/index", b"")
            assert [model["name"] for model in json.loads(index)] == ["m"]

        sums = collections.Counter()
        for address in first, second:
            assert fetch(cluster, address, "/v2/health/ready")[0] == 200
            _, page = fetch(cluster, address, "/metrics")
            subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
            for line in page.splitlines():
                if line[0] != "#":
                    sums[line.split()[0].split("{")[0]] += float(line.split()[-1])
        assert sums["roost_device_up"] == sums["roost_cluster_nodes"] == 2
        assert sums["roost_host_used_bytes"] == db.stats()["host_used_bytes"] > 0
        assert sums["roost_graph_batch_requests_sum"] == 2
        assert "roost_replication_lag_seconds" in sums

        top = ["roost", "top", "--interval", "0.01", "--once", "--address", cluster.addresses["n2"]]
        nodes = json.loads(subprocess.check_output([*top, "--json"]))["nodes"]
        assert [(node["name"], node["copies"]) for node in nodes] == [("n1", 2), ("n2", 1)]
        assert b"n1/cpu:0" in subprocess.check_output(top)

        cluster.kill("etcd")
        until(lambda: fetch(cluster, first, "/v2/health/ready")[0] == 503, "n1 is not ready")
        assert fetch(cluster, first, "/v2/health/live")[0] == 200
