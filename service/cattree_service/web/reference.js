const holder = document.getElementById("reference");
const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDark);
// Without a validator, nothing is sent to swagger.io.
SwaggerUIBundle({ domNode: holder, url: holder.dataset.url, validatorUrl: null, deepLinking: true });
