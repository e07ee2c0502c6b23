// Copies the checked scopes into the submitted `scopes` field. Null selects the default scopes.
addEventListener("submit", ({ target: form }) => {
  if (!form.elements.scopes) return;
  const scopes = [...form.querySelectorAll("[data-scope]:checked")].map((checkbox) => checkbox.dataset.scope);
  form.elements.scopes.value = JSON.stringify(scopes.length ? scopes : null);
}, { capture: true });
