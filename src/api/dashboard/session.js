// The admin token, kept for this tab only.

const KEY = "batchd-token";

export const token = () => sessionStorage.getItem(KEY);

/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(KEY, token.trim());

export const forgetToken = () => sessionStorage.removeItem(KEY);

/** Takes the token out of a sign-in link, so that a copied address does not pass it on. */
export function takeLinkToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    keepToken(given);
    history.replaceState(null, "", location.pathname);
  }
}
