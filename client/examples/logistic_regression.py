"""Trains click prediction online with FTRL, in one round trip a step.

Keys and labels go in, and predictions come out. The clicks are simulated: each value of each field
has a hidden effect, which the model must find.
"""

import numpy as np

import sparseops as so

FIELDS = ("site", "ad", "country")
VALUES = 100  # of each field
STEPS, BATCH = 300, 256
OPTIMIZER = so.Ftrl(lr=0.5, l1=0.5, l2=1)


@so.program
def train_step(p: so.Tracer, keys: so.Value, lengths: so.Value, labels: so.Value) -> so.Value:
    """Predicts each sample's label, and then learns from it."""
    predictions = p.ops.sigmoid(p.lookup("weights", keys, lengths))
    errors = predictions - p.ops.reshape(p.ops.cast(labels, to="float32"), [-1, 1])
    p.update("weights", keys, errors, lengths)  # the log loss's gradient for the summed weights
    return p.ops.reshape(predictions, [-1])


def main() -> None:
    rng = np.random.default_rng(0)
    effects = rng.standard_normal((len(FIELDS), VALUES))
    with so.serve(ephemeral=True) as server:
        client = so.connect(server.address)
        client.create_table("weights", dim=1, optimizer=OPTIMIZER)

        print("Log loss on samples not yet seen:")
        losses = []
        for step in range(1, STEPS + 1):
            samples = rng.integers(VALUES, size=(BATCH, len(FIELDS)))
            logits = effects[range(len(FIELDS)), samples].sum(axis=1) - 1
            clicks = rng.random(BATCH) < 1 / (1 + np.exp(-logits))

            bags = [["bias", *map("{}={}".format, FIELDS, sample)] for sample in samples]
            keys = [key for bag in bags for key in bag]
            predictions = client.run(train_step, keys, [len(bag) for bag in bags], clicks)

            losses.append(-np.log(np.where(clicks, predictions, 1 - predictions)).mean())
            if step == 1 or step % 100 == 0:
                print(f"  {np.mean(losses):.3f}  up to step {step}")
                losses.clear()


if __name__ == "__main__":
    main()
