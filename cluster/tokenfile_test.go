package cluster

import (
	"strings"
	"testing"
)

func loadTokenFile(t *testing.T, content string) (string, error) {
	t.Helper()
	c, err := Load(createClusterDirectory(t, map[string]string{
		"tokens.csv": content, "cluster.yaml": minimalFile + "controlPlane: {apiServer: {tokenFile: tokens.csv}}",
	}))
	if err != nil {
		return "", err
	}
	return string(c.ControlPlane.APIServer.TokenFile.Data), nil
}

func TestTokenFileKeepsOnlyTokenRows(t *testing.T) {
	const expected = "hunter2a,alice,1001,\"ops,dev\"\nhunter2b,bob,1002\n"
	for name, content := range map[string]string{
		"plain":                expected,
		"header":               "token,user,uid,groups\n" + expected,
		"spreadsheet header":   "\ufeff\"Bearer Token\",User Name,User_ID,Group(s)\r\n" + strings.ReplaceAll(expected, "\n", "\r\n"),
		"commented header":     "#token,user,uid\n" + expected,
		"repeated header":      strings.Replace("token,user,uid\n"+expected, "hunter2b", "TOKEN,USER,UID\nhunter2b", 1),
		"empty rows":           ",,,\n" + expected + " \n,,,\n",
		"empty columns":        "hunter2a,alice,1001,\"ops,dev\",\nhunter2b,bob,1002,,\n",
		"spaces":               " hunter2a , alice, 1001, \"ops, dev\"\nhunter2b\u00a0,bob,1002\n",
		"named further column": "token,user,uid,groups,note\nhunter2a,alice,1001,\"ops,dev\",on call\nhunter2b,bob,1002,,\n",
	} {
		if actual, err := loadTokenFile(t, content); err != nil || actual != expected {
			t.Errorf("%s: content is %q, error is %v", name, actual, err)
		}
	}
}

func TestAmbiguousTokenFileIsRejected(t *testing.T) {
	const row = "hunter2a,alice,1001\n"
	for content, expected := range map[string]string{
		"user,token,uid\nalice,hunter2a,1001\n":     "header in line 1",
		"token,user,groups\nhunter2a,alice,ops\n":   "header in line 1",
		"Jeton,Utilisateur,Identifiant\n" + row:     "header in line 1",
		"Column1,Column2,Column3\n" + row:           "header in line 1",
		"Tokens2027,,\n" + row:                      "no user in line 1",
		row + "#hunter2b,bob,1002\n":                "comment in line 2",
		row + "hunter2a,bob,1002\n":                 "line 1 in line 2",
		"hunter2a;alice;1001;ops,dev,test\n":        "commas",
		"hunter2a\talice\t1001\n":                   "commas",
		"hunter2a,alice,1001\rhunter2b,bob,1002\r":  "CR line endings",
		"hunter2a,al\x00ice,1001\n":                 "control character in line 1",
		"k8s_authentication_token,user,uid\n" + row: "header in line 1",
		"hunter2a,alice,1001,ops,dev\n":             "quote",
		"1.23457E+15,alice,1001\n":                  "rounded",
		"hunter2a,j\xfcrgen,1001\n":                 "UTF-8",
		"\xff\xfeh\x00,\x00a\x00,\x001\x00\n\x00":   "UTF-8",
	} {
		if _, err := loadTokenFile(t, content); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error is %v, expected %q and no token", content, err, expected)
		}
	}
}
