// Formats the `errors` of a 422 response as sentences that name each field as the form labels it.

export function formatFieldErrors(form, errors) {
  const sentences = errors.map(({ loc: [, ...path], msg: predicate }) => {
    const field = findField(form, path);
    const label = field && getFieldLabel(field);
    return `${label ? `“${label}”` : "The request"} ${predicate}.`;
  });
  return [...new Set(sentences)].join(" ");
}

// Returns the most specific field for a path in the request body, such as ["target", "webhook", "url"].
function findField(form, path) {
  const fields = [...form.elements];
  return (
    fields.find((field) => field.name && field.name === path.join(".")) ??
    fields.find((field) => field.type !== "hidden" && path.slice(1).includes(field.dataset.field)) ??
    fields.find((field) => field.name && field.name === path[0])
  );
}

// Fields without a visible label of their own provide one in data-error-label.
export function getFieldLabel(field) {
  if (field.dataset.errorLabel) return field.dataset.errorLabel;
  const legend = field.closest("fieldset")?.querySelector(":scope > legend")?.textContent;
  if ("listItem" in field.dataset) return legend;
  const textNodes = [...(field.labels?.[0]?.childNodes ?? [])].filter((node) => node.nodeType === Node.TEXT_NODE);
  const label = textNodes.map((node) => node.data).join("").trim() || field.ariaLabel;
  return [legend, label].filter(Boolean).join(": ");
}
