"""Records what `tf.GradientTape` gives, for the tests. Run it from the repository's root.

It needs TensorFlow 2.22.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

MODELS = Path("tests/conformance/models")
GRADIENTS = Path("runtime/api/tests/data/gradients")
LOSSES = Path("tests/c/train_classifier.txt")

BATCH, SIDE, FILTERS, CLASSES, STEPS = 24, 8, 4, 3, 40


def model_tensors(name: str) -> Iterator[tuple[str, tf.Tensor]]:
    """An input, a seed for the output, and the gradient for each float variable that is read."""
    model = tf.saved_model.load(str(MODELS / name))
    signature = model.signatures["serving_default"]
    ((input_name, spec),) = signature.structured_input_signature[1].items()
    random = np.random.default_rng(0)
    shape = [2 if size is None else size for size in spec.shape]
    is_float = spec.dtype.is_floating
    x = tf.cast(
        random.uniform(-1, 1, shape) if is_float else random.integers(0, 9, shape),
        spec.dtype,
    )

    by_handle = {id(variable.handle): variable for variable in signature.variables}
    variables = [by_handle[id(handle)] for handle in signature.captured_inputs]
    with tf.GradientTape() as tape:
        tape.watch([variable for variable in variables if variable.dtype.is_floating])
        (y,) = signature(**{input_name: x}).values()
    seed = tf.cast(random.uniform(-1, 1, y.shape), y.dtype)
    yield "input", x
    yield "seed", seed
    for index, gradient in enumerate(tape.gradient(y, variables, seed)):
        if gradient is not None:
            yield str(index), tf.convert_to_tensor(gradient)


def record_models() -> None:
    models = [
        "keras3_mlp",
        "keras3_cnn",
        "keras3_unet",
        "keras3_lstm",
        "keras3_transformer",
    ]
    tensors = {
        f"{name}/{key}": value for name in models for key, value in model_tensors(name)
    }
    tf.raw_ops.SaveV2(
        prefix=str(GRADIENTS),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )


class Numbers:
    """The random numbers of examples/train_classifier.c."""

    def __init__(self) -> None:
        self.state = 1

    def take(self, *shape: int) -> npt.NDArray[np.float32]:
        values = np.empty(shape, np.float32)
        for index in np.ndindex(shape):
            self.state = (self.state * 1664525 + 1013904223) % 2**32
            values[index] = (self.state >> 8) / 2**24
        return values


def image(numbers: Numbers, kind: int) -> tf.Tensor:
    place = int(numbers.take() * SIDE)
    y, x = np.indices([SIDE, SIDE])
    line = [y, x, (x + y) % SIDE][kind]
    return tf.expand_dims(numbers.take(SIDE, SIDE) / 4 + (line == place), -1)


def record_training() -> None:
    """Trains the example's network from the same start, on the same batches."""
    numbers, features = Numbers(), SIDE * SIDE // 4 * FILTERS
    shapes = [(3, 3, 1, FILTERS), (FILTERS,), (features, CLASSES), (CLASSES,)]
    variables = [tf.Variable((numbers.take(*shape) - 0.5) / 2) for shape in shapes]
    kernel, kernel_bias, weights, bias = variables
    labels = [index % CLASSES for index in range(BATCH)]
    lines = []
    for step in range(1, STEPS + 1):
        images = tf.stack([image(numbers, kind) for kind in labels])
        with tf.GradientTape() as tape:
            x = tf.nn.relu(tf.nn.conv2d(images, kernel, 1, "SAME") + kernel_bias)
            x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID"), [BATCH, features])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                labels, x @ weights + bias
            )
            loss = tf.reduce_mean(losses)
        for variable, gradient in zip(
            variables, tape.gradient(loss, variables), strict=True
        ):
            variable.assign_sub(0.25 * gradient)
        lines.append(f"step {step}: loss {float(loss):.6f}\n")
    LOSSES.write_text("".join(lines))


if __name__ == "__main__":
    record_models()
    record_training()
