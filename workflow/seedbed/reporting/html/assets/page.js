"use strict";
// What all parts of the page use. The user's names only ever become text nodes, never markup.

const byId = (id) => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);
const agents = new Map(index.agents.map((agent) => [agent.name, agent]));
const envs = new Map(index.envs.map((env) => [env.name, env]));

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Four significant digits, as in the answer. A large number is written in full.
function numberText(value) {
  const size = Math.abs(value);
  if (size >= 1000 && size < 1e15) return Math.round(value).toLocaleString("en");
  const rounded = Number(value.toPrecision(4));
  return size > 0 && size < 1e-4 ? rounded.toExponential() : String(rounded);
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

// A page that came over plain HTTP has no clipboard, and a browser may refuse it.
byId("copy-methods")?.addEventListener("click", async () => {
  const methods = byId("methods-text");
  try {
    await navigator.clipboard.writeText([...methods.children].map((paragraph) => paragraph.textContent).join("\n\n"));
    byId("copied").value = "Copied.";
  } catch {
    getSelection().selectAllChildren(methods);
    byId("copied").value = document.execCommand("copy") ? "Copied." : "The text is selected for you to copy.";
  }
});

// A link to a heading must not leave it under the navigation, whose height depends on the window.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingTop = `${target.offsetHeight + 8}px`;
}).observe(document.querySelector("nav"));
