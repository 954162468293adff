"""Prints a requirement for the oldest Keras that the installed TensorFlow allows."""

from packaging.requirements import Requirement

from tools import find_tensorflow

if __name__ == "__main__":
    tensorflow = find_tensorflow.find()
    assert tensorflow and tensorflow.requires
    (keras,) = (
        needed for needed in map(Requirement, tensorflow.requires) if needed.name == "keras"
    )
    (bound,) = (bound for bound in keras.specifier if bound.operator == ">=")
    print(f"keras=={bound.version}")
