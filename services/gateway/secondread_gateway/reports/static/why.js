// Why a region scored as it did: each feature's share, and its value against the training classes.
"use strict";

const TOWARDS_MILD = "#0072b2";
const TOWARDS_WORSE = "#c2410c";
const PLOT_PX = 170;
const LINE_PX = 11;

const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

function shareBar(share, largest, slide) {
  if (share === null) return "not used";
  const length = (40 * Math.abs(share)) / largest;
  const percent = `${Math.round(100 * Math.abs(share))}%`;
  const worse = share > 0;
  const label = `${percent}, towards ${worse ? slide.worse : slide.classes[0]}`;
  return svg("svg", { viewBox: "-42 0 84 16", role: "img", "aria-label": label },
    svg("rect", { x: worse ? 0 : -length, y: 3, width: length, height: 10, fill: worse ? TOWARDS_WORSE : TOWARDS_MILD }),
    svg("path", { d: "M0 0v16", stroke: "#000" }),
    svg("text", { x: worse ? -4 : 4, y: 12, "text-anchor": worse ? "end" : "start" }, percent));
}

// A box and whiskers for each class, mildest at the top, and a line through them at the value.
function classPlot(value, quantiles, classes) {
  const named = classes.filter((name) => Object.hasOwn(quantiles, name));
  const all = [value, ...named.flatMap((name) => quantiles[name])];
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const at = (v) => 58 + (PLOT_PX - 62) * (high > low ? (v - low) / (high - low) : 0.5);
  const height = LINE_PX * named.length + 5;
  const marks = named.flatMap((name, row) => {
    const [p5, p25, p50, p75, p95] = quantiles[name].map(at);
    const y = 5 + LINE_PX * (row + 0.5);
    const colour = row ? TOWARDS_WORSE : TOWARDS_MILD;
    return [
      svg("text", { x: 0, y: y + 3, fill: colour }, name.length > 9 ? `${name.slice(0, 8)}…` : name),
      svg("path", { d: `M${p5} ${y}H${p95}`, stroke: colour }),
      svg("rect", { x: p25, y: y - 4, width: p75 - p25, height: 8, fill: colour, opacity: 0.45 }),
      svg("path", { d: `M${p50} ${y - 4}v8`, stroke: colour, "stroke-width": 1.5 }),
    ];
  });
  const ranges = named.map((name) => `${name} ${number(quantiles[name][0])} to ${number(quantiles[name][4])}`);
  const label = `This region ${number(value)}; nine tenths of the training tissue: ${ranges.join(", ")}`;
  return svg("svg", { viewBox: `0 0 ${PLOT_PX} ${height}`, role: "img", class: "plot" },
    svg("title", {}, label),
    ...marks,
    svg("path", { d: `M${at(value)} ${height}V4l-3-4h6l-3 4`, stroke: "#000", "stroke-width": 1.2 }));
}

function featureTable(rows, slide) {
  const largest = Math.max(...rows.map(([, , share]) => Math.abs(share)), 0.01);
  const body = rows.map(([name, value, share]) => {
    const quantiles = slide.quantiles[name];
    const measured = quantiles ? [html("small", {}, `${number(value)} ${slide.units[name] ?? ""}`)] : [];
    return html("tr", {},
      html("th", { scope: "row" }, slide.titles[name], ...measured),
      html("td", {}, shareBar(share, largest, slide)),
      html("td", {}, quantiles ? classPlot(value, quantiles, slide.classes) : ""));
  });
  const head = html("tr", {},
    html("th", {}, "Feature"),
    html("th", {}, "Share of the score"),
    html("th", {}, "This region (▼) against training tissue"));
  const caption = `Bars to the right point to ${slide.worse}, and to the left ${slide.classes[0]}. ` +
    "A box holds half of a class's tissue, and its line nine tenths.";
  return html("table", {}, html("caption", {}, caption), html("thead", {}, head), html("tbody", {}, ...body));
}

// An array's core has a verdict of its own, and a patient.
function coreFacts({ verdict, patient }) {
  const name = html("bdi", {}, `Patient ${patient}`);
  const whose = verdict?.patientAnchor ? html("a", { href: `#${verdict.patientAnchor}` }, name) : name;
  return html("p", { class: "core" },
    verdict ? html("span", { class: `tag ${verdict.tone}` }, verdict.title) : "", " ",
    patient ? whose : "",
    html("small", {}, verdict?.reasons ?? ""));
}

// `slide` has the answer's fields too, unless the reader is blind.
function explain(region, why, slide) {
  const count = (value) => value.toLocaleString("en");
  const standing = region.score === undefined
    ? ""
    : `Rank ${count(region.index + 1)} of ${count(slide.scores.length)} · suspicion ${region.score.toFixed(2)} · `;
  const otherwise = slide.scores ? "This core was not scored." : "The model's answer is hidden.";
  return [
    html("h3", {}, html("bdi", {}, region.name)),
    coreFacts(region),
    html("p", { class: "facts" }, standing + (why.size ?? "")),
    html("p", { class: "sentence" }, why.text ?? otherwise),
    html("p", { class: "facts sources" }, why.sources ?? ""),
    why.rows?.length ? featureTable(why.rows, slide) : "",
  ];
}
