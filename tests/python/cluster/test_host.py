"""A host application whose node is a member of a cluster."""

from test_host import check_host


def test_a_member_leaves_its_host_as_it_was(launch, tmp_path):
    with launch(1) as cluster:
        check_host(tmp_path, cluster.folder)
