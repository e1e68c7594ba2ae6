// Makes one element look like another by changing only what differs, so that focus, selection,
// scroll positions and open sections all stay as the reader left them.

export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    // Appending, as to a log, keeps a selection that replacing would drop.
    if (fresh.data.startsWith(shown.data)) shown.appendData(fresh.data.slice(shown.length));
    else shown.data = fresh.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  morphChildren(shown, fresh);
}

function morphChildren(shown, fresh) {
  const freshIds = new Set([...fresh.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...shown.children]) {
    if (child.id && freshIds.has(child.id)) byId.set(child.id, child);
    else if (child.id) child.remove();
  }
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    const isTwin = next && !next.id && next.nodeName === child.nodeName;
    const twin = child.id ? byId.get(child.id) : isTwin && next;
    if (!twin) {
      shown.insertBefore(child, next);
      continue;
    }
    while (next !== twin && !next.id) next = removeAndGoOn(next);
    if (twin === next) next = next.nextSibling;
    else shown.insertBefore(twin, next);
    morph(twin, child);
  }
  while (next) next = removeAndGoOn(next);
}

function removeAndGoOn(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
