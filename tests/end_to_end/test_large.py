import numpy as np

import sparseops as so


def test_int32_keys_reach_beyond_2_to_the_31_elements():
    rows = (1 << 25) + 1  # 4 GiB, nearly all of it never touched
    keys = np.array([0, rows - 1], np.int32)
    with so.serve(ephemeral=True, device="cpu", memory_limit="5GiB") as server:
        client = so.connect(server.address)
        client.create_table("t", dim=64, rows=rows, dtype="float16", optimizer=so.Sgd(lr=1))
        client.write("t", keys[1:], np.ones((1, 64)))
        client.update("t", keys[1:], np.full((1, 64), -2))
        assert client.lookup("t", keys, [2], "max").tolist() == [[3] * 64]
        assert client.read("t", keys)[:, 0].tolist() == [0, 3]
