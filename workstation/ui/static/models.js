// Passes the name of an uploaded model, or else of its file, as a query parameter.
addEventListener(
  "submit",
  ({ target: form }) => {
    if (form.id !== "upload") return;
    const name = form.elements.name.value.trim() || form.elements.file.files[0].name.replace(/\.onnx$/i, "").slice(0, 100);
    form.querySelector("button").dataset.request = `POST /api/v1/models${name ? `?${new URLSearchParams({ name })}` : ""}`;
  },
  { capture: true },
);
