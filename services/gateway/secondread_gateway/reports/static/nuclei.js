// Nucleus outlines, traced from the masks of the tiles in view.
"use strict";

const TILES_KEPT = 48;

function bytes(base64) {
  return Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
}

// Each nucleus of a tile as x, y, x, y... in the tile's pixels, through the middles of pixel edges.
function traceNuclei(tile) {
  const boxes = new Int16Array(bytes(tile.boxes).buffer);
  const bits = bytes(tile.masks);
  const outlines = [];
  for (let i = 0, first = 0; i < boxes.length; i += 4) {
    const [left, top, width, height] = boxes.subarray(i, i + 4);
    const inside = (x, y) => {
      const bit = first + y * width + x;
      return x >= 0 && y >= 0 && x < width && y < height && (bits[bit >> 3] >> (bit & 7)) & 1;
    };
    let start = 0;
    while (start < width && !inside(start, 0)) start++;
    // Walk clockwise, on the edge of pixel (x, y) that is to the left of the heading.
    let [x, y, dx, dy] = [start, 0, 1, 0];
    const points = [];
    do {
      points.push(left + x + (1 + dy) / 2, top + y + (1 - dx) / 2);
      if (inside(x + dx + dy, y + dy - dx)) [x, y, dx, dy] = [x + dx + dy, y + dy - dx, dy, -dx];
      else if (inside(x + dx, y + dy)) [x, y] = [x + dx, y + dy];
      else [dx, dy] = [-dy, dx];
    } while (x !== start || y !== 0 || dx !== 1);
    outlines.push(Float32Array.from(points));
    first += width * height;
  }
  return outlines;
}

class NucleusLayer {
  constructor(slide, redraw) {
    this.slide = slide;
    this.redraw = redraw;
    this.names = new Set(slide.tiles);
    this.traced = new Map();
  }

  // The tiles whose nuclei can reach into a view, each with its corner in pixels.
  tilesIn(view) {
    const { tileMpp, tilePx } = this.slide;
    const span = (from, size) =>
      [from - 30, from + size + 30].map((um) => Math.floor(um / tileMpp / tilePx) * tilePx);
    const [[left, right], [top, bottom]] = [span(view.x, view.width), span(view.y, view.height)];
    const tiles = [];
    for (let y = top; y <= bottom; y += tilePx) {
      for (let x = left; x <= right; x += tilePx) {
        if (this.names.has(`${x}-${y}`)) tiles.push({ name: `${x}-${y}`, x, y });
      }
    }
    return tiles;
  }

  // What is known of a tile so far. The view is drawn again when the rest arrives.
  outlines(name) {
    const known = this.traced.get(name);
    this.traced.delete(name);
    this.traced.set(name, known ?? []);
    if (!known) {
      if (this.traced.size > TILES_KEPT) this.traced.delete(this.traced.keys().next().value);
      load(name, PICTURES).then((tile) => {
        this.traced.set(name, traceNuclei(tile));
        this.redraw();
      });
    }
    return known ?? [];
  }

  draw(pen, view, tiles) {
    const mpp = this.slide.tileMpp;
    const margin = 30;
    pen.strokeStyle = "#5bff3c";
    pen.lineWidth = view.mpp * (view.mpp < 0.35 ? 1.5 : 1);
    for (const tile of tiles) {
      for (const points of this.outlines(tile.name)) {
        const [x, y] = [(tile.x + points[0]) * mpp - view.x, (tile.y + points[1]) * mpp - view.y];
        if (Math.min(x, y, view.width - x, view.height - y) < -margin) continue;
        pen.beginPath();
        const stride = view.mpp > mpp ? 4 : 2;
        for (let i = 0; i < points.length; i += stride) {
          pen.lineTo((tile.x + points[i]) * mpp, (tile.y + points[i + 1]) * mpp);
        }
        pen.closePath();
        pen.stroke();
      }
    }
  }
}
