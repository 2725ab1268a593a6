// Reloads the page of an unfinished event when it changes. The fetch comes first, because a reload
// without the service would show the browser's error page.
async function reloadIfChanged() {
  const { content: digest } = document.querySelector("meta[name=source-digest]");
  const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(10000) }).catch(() => null);
  document.getElementById("alarm").hidden = Boolean(response?.ok);
  if (response?.ok && !(await response.text()).includes(`content="${digest}"`)) location.reload();
}

if (location.protocol !== "file:") setInterval(reloadIfChanged, 30000);
