// Loading data, and building elements from it. Text is only ever set as text.
"use strict";

const FOLDER = "report/";
const PICTURES = document.body.dataset.pictures; // Several pages of one image may share these.
const FRAMED = parent !== window;
const received = new Map();

// Each data file calls this. A page opened from a folder may run files, but not fetch them.
function receive(name, data) {
  received.set(name, data);
}

function load(name, folder = FOLDER) {
  return new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = `${folder}${name}.js`;
    script.onload = script.onerror = () => {
      script.remove();
      const data = received.get(name);
      if (received.delete(name)) resolve(data);
      else reject(new Error(`${folder}${name}.js is missing.`));
    };
    document.head.append(script);
  });
}

const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}
