// Text reaches the page only as text nodes, so nothing that a user wrote is ever read as HTML.

export const byId = id => document.getElementById(id);

// An element with no text is hidden.
export function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export const row = (cells, tag = "td") => element("tr", ...cells.map(cell => element(tag, cell)));
