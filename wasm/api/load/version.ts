// Tells whether two responses carry the same version of a file, by HTTP's validators: ETag and
// Last-Modified (RFC 9110, section 8.8). Those are comparable only for one URL, and a signed URL
// differs with each request, so signatures are removed before URLs are compared.

const V4_SIGNATURE =
  /^x-(amz|goog)-(algorithm|credential|date|expires|signedheaders|(security|s3session)-token|content-sha256|checksum-mode|region-set|user-agent)$/i;
const AZURE_SIGNATURE = /^s([eiprstv]|rt|pr|ip|dd|es|k[estv]|(k[ot]|kdut|[au]o|duo|c)id)$/;

/** For each way of signing a URL: the parameters that identify it, and its other parameters. */
const SIGNATURES: [string[], RegExp][] = [
  [['x-amz-signature'], V4_SIGNATURE],
  [['x-goog-signature'], V4_SIGNATURE],
  [['signature', 'expires'], /^(\w+access(key)?id|x-amz-security-token)$/i],
  [['signature', 'key-pair-id'], /^policy$/i],
  [['sig', 'sv'], AZURE_SIGNATURE],
  [['sig', 'se'], AZURE_SIGNATURE],
];

/** Query parameters that look like an access token, which a server may add when it redirects. */
const ACCESS_TOKEN =
  /(^|[-_])(sig|sign|signature|token|auth|authorization|credential|expires?|exp|hmac|jwt|nonce|verify|hdnts)($|[-_])|^q-|^x-\w+-date$/i;

/** Removes the fragment, and a signature of S3, Google Cloud Storage, CloudFront or Azure. */
export function withoutSignature(address: string | URL, alsoRemoved?: RegExp): string {
  const url = new URL(address);
  const names = [...url.searchParams.keys()];
  const present = names.map((name) => name.toLowerCase());
  const used = SIGNATURES.filter(([marks]) => marks.every((mark) => present.includes(mark)));
  for (const name of names) {
    const signs = used.some(
      ([marks, rest]) => marks.includes(name.toLowerCase()) || rest.test(name),
    );
    if (signs || alsoRemoved?.test(name)) url.searchParams.delete(name);
  }
  url.hash = '';
  return url.href;
}

export interface Version {
  etag: string | null;
  modified: string | null;
  /** Whether it was served so soon after `modified` that it could still change within that second. */
  recent: boolean;
  /** The size of the whole file, or 0 if that is unknown. */
  length: number;
  /** The address after redirects. Validators mean nothing between two addresses. */
  target: string;
}

/** `start` is the position in the file at which the body begins. */
export function versionOf({ headers, url }: Response, start = 0): Version {
  const modified = headers.get('last-modified');
  // Another origin's Date is hidden. Our own clock stands in for it, less a minute for its error.
  const served = Date.parse(headers.get('date') ?? '') || Date.now() - 60_000;
  const rest = headers.has('content-encoding') ? 0 : Number(headers.get('content-length'));
  return {
    etag: headers.get('etag')?.replace(/^W\//, '') ?? null, // Compression makes an ETag weak.
    modified,
    recent: served - Date.parse(modified ?? '') < 1000,
    length:
      (start && Number(headers.get('content-range')?.split('/')[1])) || (rest && start + rest),
    target: url && withoutSignature(url, ACCESS_TOKEN),
  };
}

export function compareVersions(old: Version, now: Version): 'same' | 'changed' | 'unknown' {
  if (old.target !== now.target) return 'changed';
  if (old.etag && now.etag) {
    if (old.etag !== now.etag) return 'changed';
    // An ETag such as nginx's is only the time in seconds and the size, so it tells no more.
    const seconds = Date.parse(old.modified ?? '') / 1000;
    if (!RegExp(`\\b(${seconds}|${seconds.toString(16)})\\b`).test(old.etag)) return 'same';
  } else if (!old.modified || !now.modified) {
    return 'unknown';
  } else if (old.modified !== now.modified) {
    return 'changed';
  }
  if (old.length && now.length && old.length !== now.length) return 'changed';
  return old.recent ? 'unknown' : 'same';
}
