"""Ranks candidates beside their table: one round trip returns the ten best of a thousand.

The towers' vectors are random here. A real model would import its own with `import_tables`.
"""

import numpy as np

import sparseops as so

USERS, ITEMS, DIM = 1_000, 100_000, 64


@so.program
def best_ten(p: so.Tracer, user: so.Value, candidates: so.Value) -> tuple[so.Value, ...]:
    """The highest dot products, and their positions among the candidates."""
    products = p.lookup("items", candidates) * p.lookup("users", user)
    return p.ops.top_k(p.ops.reduce_sum(products, axes=[1], keepdims=False), k=10)


def main() -> None:
    rng = np.random.default_rng(0)
    with so.serve(ephemeral=True) as server:
        client = so.connect(server.address)
        client.import_table("users", rng.standard_normal((USERS, DIM), np.float32))
        client.import_table("items", rng.standard_normal((ITEMS, DIM), np.float32))

        candidates = rng.choice(ITEMS, 1_000, replace=False)
        scores, positions = client.run(best_ten, user=[7], candidates=candidates)

    print("The best of 1,000 candidates for user 7:")
    for score, item in zip(scores, candidates[positions], strict=True):
        print(f"  {score:5.2f}  item {item}")


if __name__ == "__main__":
    main()
