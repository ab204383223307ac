from pathlib import Path

from numpy.testing import assert_array_equal

WINGS_TEXT = """id,sex,base_x,base_y,vein_x,vein_y,edge_x,edge_y,tip_x,tip_y
w1,f,0,0,2,1,3,-1,5,0
w2,m,0,0,2,2,4,-1,NA,NA
"""
# Only the first specimen has a scale.
HEADS_TEXT = "LM=3\n0 0\n30 0\n0 40\nSCALE=0.5\nLM=3\n0 0\n600 0\n0 800\n"
MORPHOJ_TEXT = (
    "Id\t" + "\t".join(f"RawCoord{number}" for number in range(1, 13)) + "\n"
    "j1\t0\t0\t4\t0\t5\t2\t4\t3\t2\t4\t0\t3\n"
)


def write_input_files():
    Path("wings.csv").write_text(WINGS_TEXT)
    Path("heads.tps").write_text(HEADS_TEXT)
    Path("morphoj_export.txt").write_text(MORPHOJ_TEXT)


def check_results(namespace):
    specimens = namespace["specimens"]
    assert specimens.landmarks.shape == (2, 4, 2)
    assert specimens.labels["sex"].to_dict() == {"w1": "f", "w2": "m"}
    remaining_names = namespace["reduced_specimens"].landmark_names
    assert remaining_names.tolist() == ["base", "vein", "edge"]
    assert namespace["jaws"].landmarks.shape == (1, 6, 2)
    assert_array_equal(namespace["X"], [[[0, 0], [15, 0], [0, 20]]])
