"""Filters against OpenCV; pooling and filter banks against onnxruntime and PyTorch."""

from functools import partial

import numpy as np

from .base import Gauge, Workload, extra_peak_megabytes, run_python, scratch

SHAPES = {
    "256²": (256, 256),
    "700 x 1001": (700, 1001),
    "2048²": (2048, 2048),
    "4096²": (4096, 4096),
    "1080p colour": (1080, 1920, 3),
}
TRACKED_SHAPES = ("256²", "1080p colour")
DTYPES = ("float32", "uint8")


def picture(shape, dtype):
    """A photograph, mirrored out to the shape; float32 gets sensor noise in place of whole numbers."""
    from skimage.data import astronaut

    photo = astronaut() if len(shape) == 3 else astronaut()[..., 1]
    margins = [(0, max(wanted - have, 0)) for wanted, have in zip(shape, photo.shape, strict=True)]
    pixels = np.pad(photo, margins, "reflect")[: shape[0], : shape[1]].astype(dtype, order="C")
    return pixels if dtype == "uint8" else pixels + np.random.default_rng(0).random(shape, np.float32) + 1


def ours(name, *args, **options):
    def prepare(image):
        import fastfeat as ff

        colour = {"channel_axis": -1} if image.ndim == 3 else {}
        return partial(getattr(ff.image, name), image, *args, **colour, **options)

    return prepare


def opencv(name, *args):
    def prepare(image):
        import cv2

        return partial(getattr(cv2, name), image, *args, borderType=cv2.BORDER_REFLECT)

    return {"OpenCV": prepare}


def filter_error(kernel):
    """Score the top left corner against float64, as a share of the largest value."""

    def prepare(image):
        from scipy.ndimage import correlate

        exact = correlate(np.atleast_3d(image)[:128, :128, 0], kernel, np.float64)[:64, :64]
        return lambda result: np.abs(np.atleast_3d(result)[:64, :64, 0] - exact).max() / np.abs(exact).max()

    return prepare


def correlation(size, dtype):
    kernel = np.random.default_rng(size).random((size, size), np.float32)
    kernel /= kernel.sum()
    return (
        f"{size} x {size}",
        ours("correlate2d", kernel, dtype=dtype),
        opencv("filter2D", -1, kernel),
        kernel,
    )


def gaussian(sigma, dtype):
    bell = np.exp(-0.5 * (np.arange(-4 * sigma, 4 * sigma + 1) / sigma) ** 2)
    peer = opencv("GaussianBlur", (bell.size,) * 2, sigma)
    return (
        f"Gaussian, sigma {sigma}",
        ours("gaussian_blur", sigma, dtype=dtype),
        peer,
        np.outer(bell, bell) / bell.sum() ** 2,
    )


def box(size, dtype):
    kernel = np.full((size, size), size**-2.0)
    return f"box {size}", ours("box_blur", size, dtype=dtype), opencv("blur", (size, size)), kernel


def sobel(_size, _dtype):
    cv_32f = 5
    return "Sobel to float32", ours("sobel"), opencv("Sobel", cv_32f, 1, 0), np.outer([1, 2, 1], [-1, 0, 1])


def grid(group, filters, shapes=SHAPES, **options):
    for dtype in DTYPES:
        for make, size, target in filters:
            label, prepare, peers, kernel = make(size, dtype)
            for column, shape in shapes.items():
                yield Workload(
                    group,
                    f"{label}, {dtype}, {column}",
                    partial(picture, shape, dtype),
                    prepare,
                    peers,
                    target,
                    filter_error(kernel),
                    tracked=column in TRACKED_SHAPES
                    and size in (1, 3, 31)
                    and (dtype == "uint8") == (len(shape) == 3),
                    cell=(f"{label}, {dtype}", column),
                    turn_seconds=0.06,
                    **options,
                )


def onnxruntime(*nodes, **weights):
    """Chain (operator, weight names, attributes) into a session with its default, full optimisation."""

    def prepare(images):
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        batch = images.reshape((1,) * (4 - images.ndim) + images.shape)
        steps = [
            helper.make_node(operator, [f"t{i}", *inputs], [f"t{i + 1}"], **attributes)
            for i, (operator, inputs, attributes) in enumerate(nodes)
        ]
        first, last = (
            helper.make_tensor_value_info(f"t{i}", TensorProto.FLOAT, shape)
            for i, shape in [(0, batch.shape), (len(nodes), None)]
        )
        constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
        graph = helper.make_graph(steps, "workload", [first], [last], constants)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
        return partial(onnxruntime.InferenceSession(model.SerializeToString()).run, None, {"t0": batch})

    return prepare


def torch_max_pool(size, images):
    import torch

    batch = torch.from_numpy(images.reshape((1,) * (4 - images.ndim) + images.shape))
    return partial(
        torch.nn.functional.max_pool2d, batch.contiguous(memory_format=torch.channels_last), size, 2
    )


def activations(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def max_pool_node(size):
    return "MaxPool", [], {"kernel_shape": [size] * 2, "strides": [2, 2]}


def pooling(shape, size, target):
    peers = {"onnxruntime": onnxruntime(max_pool_node(size)), "PyTorch": partial(torch_max_pool, size)}
    name = f"max-pool {size}x{size}/2, {' x '.join(map(str, shape))}"
    return Workload(
        "Pooling and banks", name, partial(activations, *shape), ours("max_pool2d", size, 2), peers, target
    )


def bank(shape, n_filters, target, padding=0, fused=False):
    kernels, bias = activations(n_filters, shape[1], 3, 3), activations(n_filters)
    nodes = [("Conv", ["kernels", "bias"], {"pads": [padding] * 4})] + [
        ("Relu", [], {}),
        max_pool_node(2),
    ] * fused
    options = {"activation": "relu", "pool": 2} if fused else {}
    return Workload(
        "Pooling and banks",
        f"conv2d 3x3, {' x '.join(map(str, shape))} to {n_filters} channels{', ReLU, pool' * fused}",
        partial(activations, *shape),
        ours("conv2d", kernels, bias, padding=padding, **options),
        {"onnxruntime": onnxruntime(*nodes, kernels=kernels, bias=bias)},
        target,
    )


def huge_picture_memory(side):
    path, strip = scratch("picture.npy"), picture((500, side), "uint8")
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (side, side)}
        )
        for _ in range(side // len(strip)):
            file.write(strip)
    jobs = "image.correlate2d({0!r}, np.eye(7) / 7, dtype='uint8', out='a.npy')"
    jobs += "; image.max_pool2d({0!r}, 3, 2, out='a.npy')"
    imports = "import numpy as np; from fastfeat import image; image.correlate2d, image.max_pool2d"
    run_python(f"{imports}; {jobs.format(str(path))}")  # compiles, which takes memory of its own
    return extra_peak_megabytes(imports, jobs.format(str(path)))


WORKLOADS = [
    *grid(
        "`correlate2d` against `cv2.filter2D`",
        [(correlation, n, 2 if n <= 7 else 1.5) for n in (3, 5, 7, 9, 11, 15, 21, 31, 63)],
    ),
    *grid(
        "Named filters against OpenCV's",
        [
            (make, n, 1.5)
            for make, sizes in [(gaussian, (1, 3)), (box, (3, 5, 15, 51)), (sobel, (3,))]
            for n in sizes
        ],
    ),
    *grid(
        "One small picture against OpenCV",
        [
            (correlation, 3, None),
            (correlation, 7, None),
            (gaussian, 1, None),
            (box, 3, None),
            (sobel, 3, None),
        ],
        {"28²": (28, 28), "64²": (64, 64)},
        slack_seconds=15e-6,
    ),
    *(
        pooling(shape, size, target)
        for shape, target in [((64, 32, 112, 112), 2.5), ((2048, 2048), 2.5), ((40, 24, 75, 93), None)]
        for size in (2, 3)
    ),
    bank((10_000, 1, 28, 28), 8, 2, fused=True),
    bank((5_000, 3, 32, 32), 12, None, fused=True),
    bank((32, 32, 56, 56), 64, 1, padding=1),
    bank((16, 48, 45, 61), 80, None, padding=1),
]

GAUGES = [
    Gauge(
        f"MB of peak memory above the imports, to filter and to pool a {side:,}² uint8 picture file to file",
        partial(huge_picture_memory, side),
        limit=256,
        tracked=side < 10_000,
    )
    for side in (8_000, 40_000)
]
