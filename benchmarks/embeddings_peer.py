"""LazySlide from a slide to its tiles' features, timed. It runs in the peer's own environment.

Arguments: the model, its layers to run, the tile's side in pixels, µm per pixel, a slide to warm
up on, and the slide. Prints CPU-seconds and tiles.
"""

import sys
import time
import warnings

import lazyslide
import shapely
import torch
import transformers
from torchvision.transforms import v2
from wsidata import open_wsi
from wsidata.io import add_tissues

PREPARE = v2.Compose(
    [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


def embed(path: str, model: torch.nn.Module, side_px: int, mpp: float) -> int:
    """The slide is all tissue, so neither side looks for any."""
    slide = open_wsi(path, store=None, attach_thumbnail=False)
    height, width = slide.properties.shape
    add_tissues(slide, "tissues", [shapely.box(0, 0, width, height)])
    lazyslide.pp.tile_tissues(slide, side_px, mpp=mpp, edge=True, background_filter=False)
    features = lazyslide.tl.feature_extraction(
        slide,
        lambda images: model(images).last_hidden_state.mean(1),
        model_name="encoder",
        transform=PREPARE,
        device="cpu",
        pbar=False,
        return_features=True,
    )
    return len(features)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    source, layers, side_px, mpp, small, large = sys.argv[1:]
    network = transformers.AutoModel.from_pretrained(source).eval()
    network.encoder.layer = network.encoder.layer[: int(layers)]
    embed(small, network, int(side_px), float(mpp))
    start = time.process_time()
    tiles = embed(large, network, int(side_px), float(mpp))
    print(time.process_time() - start, tiles)
