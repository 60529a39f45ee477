// Marking regions with their right classes, as GeoJSON that `train` and QuPath read.
"use strict";

// A path's rings, which `holes` groups into polygons, in level-0 pixels.
function geometryOf({ path, holes }, slide) {
  const rings = path.split("z").filter(Boolean).map((ring) => {
    const steps = ring.match(/-?\d+/g).map(Number);
    const points = [];
    for (let i = 0, x = 0, y = 0; i < steps.length; i += 2) {
      [x, y] = [x + steps[i], y + steps[i + 1]];
      points.push([x / slide.mppX, y / slide.mppY].map((px) => Math.round(100 * px) / 100));
    }
    return [...points, points[0]];
  });
  const polygons = holes.map((count) => rings.splice(0, 1 + count));
  return polygons.length === 1
    ? { type: "Polygon", coordinates: polygons[0] }
    : { type: "MultiPolygon", coordinates: polygons };
}

// On its own, the page keeps marks in the browser and saves them as a file. In a frame, the page
// around it keeps them.
class Marks {
  constructor(slide, regions, onChange) {
    Object.assign(this, { slide, onChange, key: `secondread-marks-${slide.marksKey}` });
    this.regions = regions.filter((region) => region.holes?.length).sort((a, b) => a.id - b.id);
    byId("mark").append(...slide.classes.map((name) => html("option", { value: name }, name)));
    byId("mark").onchange = () => this.set(this.chosen, byId("mark").value);
    byId("save").onclick = () => this.save();
    if (FRAMED) {
      addEventListener("message", ({ source, origin, data }) => {
        if (source === parent && origin === location.origin && data?.type === "secondread:marks") {
          this.restore(data.marks.features.map(({ properties }) =>
            [properties.measurements?.id, properties.classification?.name]));
        }
      });
    }
  }

  get marked() {
    return this.regions.filter((region) => region.mark);
  }

  get collection() {
    const { slide } = this;
    const features = this.marked.map((region) => ({
      type: "Feature",
      geometry: geometryOf(region, slide),
      properties: {
        objectType: "annotation",
        name: region.name,
        classification: { name: region.mark, color: slide.colours[slide.classes.indexOf(region.mark)] },
        measurements: { id: region.id },
      },
    }));
    return { type: "FeatureCollection", secondread: { marks: 1, slide_sha256: slide.sha256 }, features };
  }

  open() {
    if (FRAMED) parent.postMessage({ type: "secondread:ready" }, "/");
    else this.restore(JSON.parse(this.stored((storage) => storage.getItem(this.key)) ?? "[]"));
  }

  // A browser may forbid storage. The marks then last until the page is closed.
  stored(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  // From pairs of a region's id and a class.
  restore(pairs) {
    const classes = new Map(pairs.filter(([, name]) => this.slide.classes.includes(name)));
    for (const region of this.regions) region.mark = classes.get(region.id);
    this.changed();
  }

  set(region, name) {
    region.mark = name;
    if (FRAMED) {
      parent.postMessage({ type: "secondread:marks", marks: this.collection }, "/");
    } else {
      const pairs = JSON.stringify(this.marked.map(({ id, mark }) => [id, mark]));
      this.stored((storage) => storage.setItem(this.key, pairs));
    }
    this.changed();
  }

  changed() {
    const count = this.marked.length;
    byId("save").hidden = FRAMED || !count;
    byId("save").textContent = `Save ${count} mark${count === 1 ? "" : "s"}`;
    this.offer(this.chosen);
    this.onChange();
  }

  offer(region) {
    this.chosen = region;
    Object.assign(byId("mark"), { disabled: !region?.holes?.length, value: region?.mark ?? "" });
    byId("mark").options[0].text = region?.mark ? "No mark" : "Mark as…";
  }

  save() {
    const file = new Blob([JSON.stringify(this.collection)], { type: "application/geo+json" });
    const link = html("a", { href: URL.createObjectURL(file), download: `${this.slide.id || "slide"}.marks.geojson` });
    link.click();
    URL.revokeObjectURL(link.href);
  }
}
