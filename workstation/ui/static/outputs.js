// Serializes the nested JSON of the output forms.
const base64ByFile = new WeakMap();

function readGroupValues(group) {
  const values = {};
  for (const field of group.querySelectorAll("[data-field]")) {
    const name = field.dataset.field;
    if ("listItem" in field.dataset) (values[name] ??= []).push(...(field.checked ? [field.value] : []));
    else if (field.type === "checkbox") values[name] = field.checked;
    else if ("pairSeparator" in field.dataset) values[name] = parsePairs(field.value, field.dataset.pairSeparator);
    else if (field.multiple) values[name] = field.value.split(",");
    else if (field.type === "number") values[name] = field.valueAsNumber;
    else if (field.type === "file") values[name] = base64ByFile.get(field.files[0]) ?? null;
    else values[name] = field.value || null;
  }
  return values;
}

// Returns an object from lines of the form "key SEPARATOR value". A line without `separator` has an empty value.
function parsePairs(text, separator) {
  const pairs = text.split("\n").filter((line) => line.trim()).map((line) => line.split(separator));
  return Object.fromEntries(pairs.map(([key, ...parts]) => [key.trim(), parts.join(separator).trim()]));
}

// Writes the values of each data-json-group, as JSON, into the group's only named field.
function serializeGroups({ target: form }) {
  for (const group of form.querySelectorAll("[data-json-group]")) group.querySelector("[name]").value = JSON.stringify(readGroupValues(group));
}

function readSelectedFile({ target }) {
  const file = target.files?.[0];
  if (!file) return;
  const reader = new FileReader();
  reader.onload = () => base64ByFile.set(file, reader.result.split(",").at(-1));
  reader.readAsDataURL(file);
}

addEventListener("submit", serializeGroups, { capture: true });
addEventListener("change", readSelectedFile);
addEventListener("request-success", ({ target }) => target.id === "remove" && location.assign("/outputs"), { capture: true });
