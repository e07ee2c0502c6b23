// Shows a new TOTP secret, which only the response to the set-up request contains.
function showEnrollment({ target, detail: { key, qr_code: qrCodeSvg } }) {
  if (target.id !== "begin-second-factor") return;
  const form = document.getElementById("confirm-second-factor");
  form.querySelector("figure").innerHTML = qrCodeSvg;
  form.querySelector("code").textContent = key.match(/.{4}/g).join(" ");
  form.hidden = false;
  form.elements.code.focus();
}

addEventListener("request-success", showEnrollment, { capture: true });
