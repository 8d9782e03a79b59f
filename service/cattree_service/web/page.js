// The pages read without this script. It keeps a live page current, and a form beside its answer.
const PAUSE = 2000;

// Changes only what differs, so that folds, focus, scrolling and selected text stay as they are.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const at = unused.findIndex((own) => own.nodeName === child.nodeName && own.id === child.id);
    if (at < 0) return child;
    const [own] = unused.splice(at, 1);
    patch(own, child);
    return own;
  });
  for (const child of unused) child.remove();
  children.forEach((child, at) => {
    if (old.childNodes[at] !== child) old.insertBefore(child, old.childNodes[at] ?? null);
  });
}

async function follow() {
  while (document.querySelector("[data-live]")) {
    await new Promise((resume) => setTimeout(resume, PAUSE));
    if (document.hidden) continue;
    try {
      // Without the user name and key that the address may hold, which fetch refuses.
      const answer = await fetch(location.origin + location.pathname + location.search);
      if ([401, 403, 404].includes(answer.status)) return;
      if (!answer.ok) continue;
      const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
      patch(document.querySelector("main"), fresh.querySelector("main"));
    } catch {
      // The server may be restarting, so ask again.
    }
  }
}

// Back may restore a page with what was typed last, beside the answer to what was sent before.
addEventListener("pageshow", (shown) => {
  if (shown.persisted) for (const form of document.forms) form.reset();
});
follow();
