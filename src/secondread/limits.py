"""Every stated limit. Past each comes a quick refusal; docs/inputs.md lists those on input."""

# Images
MIN_MPP = 0.05
MAX_MPP = 8.0  # Under 10, so that a magnification (10, 20, 40) is not taken for a resolution.
MAX_SLIDE_PIXELS = 100_000_000_000
MAX_SLIDE_SIDE_PX = 1_000_000
MAX_STORED_TILES = 16_000_000
MAX_UNTILED_PIXELS = 120_000_000  # What must be decoded in one piece: a PNG, a JPEG, a TIFF strip.
MAX_WINDOW_PIXELS = 120_000_000
MAX_SLIDE_FILES = 256
MAX_TIFF_PAGES = 2_000
TILE_CACHE_BYTES = 384 * 2**20  # Decoded tiles, for all the slides that a process has open.
MAX_LOCAL_COPY_BYTES = 8 * 2**30  # Slides that a process has copied for OpenSlide, together.

# Annotations
MAX_ANNOTATION_BYTES = 32 * 2**20
MAX_REGIONS = 10_000
MAX_VERTICES = 500_000  # In one file.
MAX_SELF_CROSSINGS = 20_000  # In one file.
MAX_NESTING = 32
MAX_COORDINATE_PX = 10_000_000

# Tables
MAX_TABLE_BYTES = 32 * 2**20  # For a workbook, once unpacked.
MAX_TABLE_ROWS = 100_000
MAX_TABLE_COLUMNS = 1_000
MAX_TABLE_CELLS = 5_000_000
MAX_ARRAY_SIDE = 200  # Rows, or columns, of cores in one block.

# Imported embeddings
MAX_EMBEDDED_PATCHES = 2_000_000  # In one file.
MAX_EMBEDDING_DIMENSIONS = 8_192

# Requests to the gateway
MAX_UPLOAD_BYTES = 64 * 2**30
MAX_ENCODER_BYTES = 1536 * 2**20
MAX_MODEL_BYTES = 2000 * 2**20  # With its encoder.
MAX_CASE_SLIDES = 200
MAX_COHORT_IMAGES = 50_000
MAX_CLASSES = 20
MAX_ID_CHARACTERS = 256
MAX_TEXTONS = 20_000
MAX_REPEATS = 100
MAX_COMPARED_MODELS = 9
MAX_SUGGESTIONS = 1_000
MAX_SIMILAR_PATCHES = 100
MAX_PAGE_SIZE = 100
